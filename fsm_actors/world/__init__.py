"""What outside code holds: `World` and `ActorRef`, over any driver, and a world's files."""
