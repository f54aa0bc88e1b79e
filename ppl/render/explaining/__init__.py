"""The working behind the answers, as a teacher would write it. `sections` puts it together."""
