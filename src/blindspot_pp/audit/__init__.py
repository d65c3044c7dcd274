"""What a random sample of checked items can promise. Arrays in, arrays out."""
