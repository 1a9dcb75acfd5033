"""What a client does: the LightningModule, its layers, the local loop, and scoring."""
