"""From a fit's draws to labelled draws of what users ask about, on one prediction core."""
