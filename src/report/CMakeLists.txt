rectifier_library(report PUBLIC rectifier_base)
