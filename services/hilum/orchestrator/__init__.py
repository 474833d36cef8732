"""The audit plan, its checks, the policy and the report."""
