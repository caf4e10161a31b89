# conda env create -f environment.yml, run in a checkout. For a GPU, add: conda install cupy=14
name: gpuboost
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - array-api-compat>=1.12
  - joblib>=1.4
  - narwhals>=2.0
  - numba>=0.62
  - numpy>=2.1
  - scikit-learn>=1.7
  - scipy>=1.13
  - tqdm>=4.66
  # For the tests.
  - pandas>=2.2
  - psutil>=6
  - pyarrow>=17
  - pytest>=8
  - pip
  - pip:
      - array-api-strict>=2.6
      - .
