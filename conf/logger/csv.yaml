name: csv  # metrics.csv, which the other loggers write too.
