"""What a result says about its annotators and items. `Result` loads each module on first use."""
