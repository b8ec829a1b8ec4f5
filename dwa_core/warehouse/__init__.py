"""Has one adapter for each engine, which connects, loads in bulk, transacts and classifies errors."""
