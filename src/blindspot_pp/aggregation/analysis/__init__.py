"""What a fit says about its annotators and items. It takes labels and arrays, never a result."""
