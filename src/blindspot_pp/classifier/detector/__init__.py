"""`BlindSpotDetector` and its parts."""
