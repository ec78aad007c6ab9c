/* shardfeed: feeds training loops from WebDataset tar shards. Start with loader.h. */
#ifndef SHARDFEED_H
#define SHARDFEED_H

#include <shardfeed/context.h>
#include <shardfeed/decode.h>
#include <shardfeed/error.h>
#include <shardfeed/index.h>
#include <shardfeed/iter.h>
#include <shardfeed/loader.h>
#include <shardfeed/model.h>
#include <shardfeed/object.h>
#include <shardfeed/options.h>
#include <shardfeed/plan.h>
#include <shardfeed/sample.h>
#include <shardfeed/shard.h>
#include <shardfeed/source.h>
#include <shardfeed/stages.h>
#include <shardfeed/tensor.h>
#include <shardfeed/text.h>
#include <shardfeed/tools.h>
#include <shardfeed/transform.h>
#include <shardfeed/value.h>
#include <shardfeed/view.h>
#include <shardfeed/writer.h>

#endif
