#include "passes/late.h"

lz_late lz_late_for(lz_module *module)
{
    return (lz_late){LZ_NEW(&module->arena, bool, module->n_values), .n_values = module->n_values};
}

static bool is_late(const lz_late *late, const lz_value *value)
{
    return value->id < late->n_values && late->marks[value->id];
}

static void mark(const lz_late *late, const lz_node *node, bool waits)
{
    for (int i = 0; i < node->n_out; i++)
        late->marks[node->out[i].id] = waits;
}

bool lz_needs_late(const lz_late *late, const lz_node *node)
{
    for (int i = 0; i < node->n_in; i++)
        if (is_late(late, node->in[i]))
            return true;
    for (lz_region **region = node->regions; region != node->regions + node->n_regions; region++) {
        LZ_EACH_NODE (inner, *region)
            if (lz_needs_late(late, inner))
                return true;
        for (int i = 0; i < (*region)->n_results; i++)
            if (is_late(late, (*region)->results[i]))
                return true;
    }
    return false;
}

void lz_put_off(lz_late *late, lz_node *node)
{
    mark(late, node, true);
    lz_append_node(&late->nodes, node);
}

void lz_catch_up(lz_late *late, lz_region *region)
{
    for (lz_node *node = late->nodes.first, *next; node; node = next) {
        next = node->next;
        mark(late, node, false);
        lz_append_node(region, node);
    }
    late->nodes = (lz_region){0};
}
