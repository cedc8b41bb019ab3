"""What every package may use: errors, diagnostics, safe text, the clock, the log, hashes, keys."""
