"""From the data that users hold to checked arrays and bin edges."""
