rectifier_tests(plan rectifier_plan)
