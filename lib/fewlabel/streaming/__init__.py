"""Streams: taking each microbatch exactly once, and scoring it before it is learned. See docs/streaming.md."""
