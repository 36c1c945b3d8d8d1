"""The methods. Each is a `Learner`, written once on `Blocks` for every engine."""
