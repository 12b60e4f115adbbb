"""What cells show and ask: streams, displays, errors, comms and prompts."""
