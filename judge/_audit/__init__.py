"""The audit of an agent's logs: a finding for each query, and what to fix first."""

from judge._audit.findings import Finding, failures, repeated_round
from judge._audit.report import AuditReport
from judge._audit.run import audit
from judge._faults import status_of

__all__ = ["AuditReport", "Finding", "audit", "failures", "repeated_round", "status_of"]
