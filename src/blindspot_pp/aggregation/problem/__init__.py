"""What a method is given: labels, and all that the user says about them, checked."""
