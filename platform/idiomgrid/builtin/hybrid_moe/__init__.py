"""HybridMoE: a mixture of experts and the Idiomatic Property Signal, read by the decoder as soft tokens."""
