#include "options.h"

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

static const char usage[] =
    "usage: train [OPTION]...\n"
    "\n"
    "  --text FILE        the UTF-8 text to learn (default: a story that comes with Lazuli)\n"
    "  --steps N          train until this many steps have been taken (default 1000)\n"
    "  --checkpoint FILE  resume from it if it exists, and save to it every 500 steps,\n"
    "                     at the end, and on Ctrl-C\n"
    "  --sample N         how many characters to write at the end (default 400)\n"
    "  --batch N          passages in a step, for each replica (default 16)\n"
    "  --context N        characters in a passage (default 64)\n"
    "  --width N          features of each character, a multiple of 16 (default 64)\n"
    "  --layers N         (default 2)\n"
    "  --rate X           the highest learning rate (default 0.01)\n"
    "  --seed N           for the weights, the passages and the sample (default 1)\n"
    "  --device NAME      cpu or cuda (default cpu)\n"
    "  --log FILE         write each step's loss, time, compilations and memory as CSV\n"
    "  --graph FILE       write the last step as StableHLO\n";

static _Noreturn void misuse(void)
{
    fputs(usage, stderr);
    exit(2);
}

static int64_t whole_number(const char *name, int64_t least, int64_t most)
{
    char *end;
    int64_t number = strtoll(optarg, &end, 10);
    if (end == optarg || *end || number < least || number > most)
        errx(2, "--%s takes a whole number from %" PRId64 " to %" PRId64, name, least, most);
    return number;
}

static double rate(void)
{
    char *end;
    double number = strtod(optarg, &end);
    if (*end || !(number > 0 && number <= 1))
        errx(2, "--rate takes a number above 0, and at most 1");
    return number;
}

options options_read(int argc, char **argv)
{
    static const struct option known[] = {{"text", required_argument, NULL, 't'},
                                          {"steps", required_argument, NULL, 'n'},
                                          {"checkpoint", required_argument, NULL, 'k'},
                                          {"sample", required_argument, NULL, 'a'},
                                          {"batch", required_argument, NULL, 'b'},
                                          {"context", required_argument, NULL, 'c'},
                                          {"width", required_argument, NULL, 'w'},
                                          {"layers", required_argument, NULL, 'l'},
                                          {"rate", required_argument, NULL, 'r'},
                                          {"seed", required_argument, NULL, 's'},
                                          {"device", required_argument, NULL, 'd'},
                                          {"log", required_argument, NULL, 'o'},
                                          {"graph", required_argument, NULL, 'g'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    options o = {DEFAULT_TEXT, "cpu",       .steps = 1000, .batch = 16,   .context = 64,
                 .width = 64,  .layers = 2, .seed = 1,     .sample = 400, .rate = 0.01};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 't': o.text = optarg; break;
        case 'n': o.steps = whole_number("steps", 0, INT32_MAX); break;
        case 'k': o.checkpoint = optarg; break;
        case 'a': o.sample = whole_number("sample", 0, INT32_MAX); break;
        case 'b': o.batch = whole_number("batch", 1, 1 << 16); break;
        case 'c': o.context = whole_number("context", 1, 1 << 16); break;
        case 'w': o.width = whole_number("width", HEAD_WIDTH, 1 << 16); break;
        case 'l': o.layers = whole_number("layers", 0, MOST_LAYERS); break;
        case 'r': o.rate = rate(); break;
        case 's': o.seed = whole_number("seed", 0, INT32_MAX); break;
        case 'd': o.device = optarg; break;
        case 'o': o.log = optarg; break;
        case 'g': o.graph = optarg; break;
        case 'h': fputs(usage, stdout); exit(0);
        default: misuse();
        }
    }
    if (optind < argc)
        errx(2, "\"%s\" is not an option; a text is given as --text FILE", argv[optind]);
    if (o.width % HEAD_WIDTH)
        errx(2, "--width takes a multiple of %d", HEAD_WIDTH);
    return o;
}
