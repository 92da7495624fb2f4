from framewire.pipeline.stage import Stage


class Congestion(Stage):
    """PLACEHOLDER"""
