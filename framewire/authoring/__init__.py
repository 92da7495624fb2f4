"""Tools for people who write graphs and stages."""
