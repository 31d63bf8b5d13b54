#pragma once

/// Stands in for the driver's header.
struct CUtensorMap {};
