"""Make exact proofs. This folder only finds evidence: every bound comes from `proof_checker`."""
