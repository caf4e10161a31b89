"""The progress bar."""

from tqdm import tqdm


class ProgressBar(tqdm):
    # tqdm's watchdog thread would outlive the fit.
    monitor_interval = 0
