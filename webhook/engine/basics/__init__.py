"""Small pieces that know nothing of the rest of the engine."""
