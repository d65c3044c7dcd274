"""The kernel, and the driver that sweeps it over all labels. It knows no method."""
