"""What a trading run adds to training: its data and dates, backtests, baselines, statistics and the verdict."""
