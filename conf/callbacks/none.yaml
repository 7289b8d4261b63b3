# Every run stops early and keeps its best epoch without any. With one, the run uses a Lightning Trainer.
{}
