"""The kinds of picture, each drawn on Matplotlib axes. `render/plots.py` chooses among them."""
