//! Export to OpenTelemetry collectors.
