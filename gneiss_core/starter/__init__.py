"""What ships inside the package: the starter models and the demo documents."""

from pathlib import Path

STARTER_MODELS = Path(__file__).parent / "models"
DEMO_DOCUMENTS = Path(__file__).parent / "demo"
