/* With more ranks than lanes, several ranks take samples from each window. Small samples are read
 * with the gaps between them, so each of those ranks fetches most of the window. */
#pragma once

#include "plan/plan.h"

/* Warns, once for each plan, if ranks would fetch far more than their samples. */
void shf_plan_warn_of_overlap(shf_plan *plan, const shf_partition *partition);
