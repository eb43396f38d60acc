"""Pictures of depth. Every picture uses one fixed colour scale, so that frames and methods can be compared."""

from semodepth.viz.colours import colourise, draw_points
from semodepth.viz.panels import error_map, preview

__all__ = ["colourise", "draw_points", "error_map", "preview"]
