"""What the commands share: flags, help and the handling of errors."""
