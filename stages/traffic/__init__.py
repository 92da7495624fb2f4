"""Stages for road and footfall cameras: which tracks are vehicles, their counts, and congestion."""
