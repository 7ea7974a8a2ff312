"""What the tests share: referees, builders of inputs, and a way to run the command."""
