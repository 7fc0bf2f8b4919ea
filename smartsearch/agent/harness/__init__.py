"""Tools, rules and wrappers that get better answers from a model with no training."""

# Helpers that the commands share. They may change in any release.
from smartsearch.agent.harness._assembly import training_agent, with_harness
from smartsearch.agent.harness._best_of_n import supporting_passages
from smartsearch.agent.harness._context import NOTE_TOOL
from smartsearch.agent.harness._reading import Documents, Reader
from smartsearch.agent.harness._searching import HarnessSearchTool
from smartsearch.agent.harness._settings import HarnessSettings
