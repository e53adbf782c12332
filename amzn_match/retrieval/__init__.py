"""Search: semantic, lexical and behavioural candidates, their fusion, and the guardrails."""
