"""Colour palettes that are safe for colour-blind users."""

TEXT_COLOUR, MUTED_COLOUR, GRID_COLOUR, BACKGROUND_COLOUR = "#1f2933", "#5f6b76", "#c3cad1", "#ffffff"

# Okabe and Ito's colours, then those of Tol's muted scheme that are distinguishable from them.
_CLASS_COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#f0e442",
    "#332288",
    "#999933",
    "#882255",
)
_VALUE_GRADIENT = ("#f2c744", "#7ab87a", "#2a8fa3", "#3566b0", "#5a3d9c")  # decreasing lightness
_RATE_GRADIENT = ("#3f8fc5", "#9db8c9", "#f2c14e", "#e3792c", "#b3202c")  # from low to high risk


def blend_colours(colour: str, other_colour: str, fraction: float) -> str:
    """Interpolate linearly in RGB from `colour` (`fraction` 0) to `other_colour` (`fraction` 1)."""
    a, b = bytes.fromhex(colour[1:]), bytes.fromhex(other_colour[1:])
    return "#" + bytes(round(x + fraction * (y - x)) for x, y in zip(a, b)).hex()


def get_class_colour(class_index: int) -> str:
    """Return the colour of `class_index`. After ten classes the palette repeats darker, then lighter.

    Labels distinguish the classes with similar colours.
    """
    cycle, colour = class_index // len(_CLASS_COLOURS) % 3, _CLASS_COLOURS[class_index % len(_CLASS_COLOURS)]
    return colour if cycle == 0 else blend_colours(colour, TEXT_COLOUR if cycle == 1 else BACKGROUND_COLOUR, 0.4)


def get_gradient_colour(fraction: float, for_rates: bool = False) -> str:
    """Return the gradient's colour at `fraction`, clamped to [0, 1]. `for_rates` selects the event rate gradient."""
    gradient = _RATE_GRADIENT if for_rates else _VALUE_GRADIENT
    position = min(max(fraction, 0.0), 1.0) * (len(gradient) - 1)
    lower_index = min(int(position), len(gradient) - 2)
    return blend_colours(gradient[lower_index], gradient[lower_index + 1], position - lower_index)
