"""Audits an agent's logs, and lists their bad queries: python audit_logs.py log.jsonl"""

import sys

import judge

if __name__ == "__main__":
    # For a larger judge: grader=judge.Grader(judge.ModelJudge(smartsearch.llm.endpoint(URL, NAME)))
    report = judge.audit(sys.argv[1:])

    print(f"{report.good} of {report.queries} queries were good.")
    for cause in report.causes:
        print(f"{cause.searches} searches {cause.what}. {cause.advice}")
    for finding in report.findings:
        if finding.status != "good":
            print(f"{finding.status}: {finding.query}")
