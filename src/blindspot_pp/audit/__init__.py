"""What a random sample of checked items can promise. Arrays in, arrays out.

The modules import plain `scipy`, which loads its parts on first use, so a fit with no known answers
does not wait for them.
"""
