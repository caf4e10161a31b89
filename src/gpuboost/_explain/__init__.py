"""What a model has learned: importances, contributions, and its nodes as a table or text."""
