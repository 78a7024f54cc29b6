"""Run the user's own rules, features and rewards, and test them for looking ahead."""
