"""One module per labelling platform, with `proves(sheet)` and `read(sheet, options)`."""
