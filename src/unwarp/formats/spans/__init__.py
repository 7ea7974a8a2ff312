"""Spans of distributed traces as JSON: OTLP, Jaeger's download and Zipkin v2."""
