/* Charges waits whose holder is known: on a mutex, for the GIL, or for a thread or process to end.
 *
 * The wall-time samples say how long threads waited at each site, and the holds divide that among
 * the holders. A hold's part goes to the holder's samples that fell inside it. A brief hold seldom
 * has one, so its part goes where that holder's other holds at the site have theirs; if none has,
 * to its samples in the critical section that begins at the site. */
#include "analysis/blame/blame.h"

/* A hold stands for no more than so many polls' time beyond its own length. */
#define MOST_SPACINGS 8
/* A sleep's times are known only roughly, so it proves nothing about a hold briefer than this. */
#define BRIEFEST_HOLD_FOR_SLEEPS_US 400
/* A hold with a sample stands for at most so many that were too brief to have one. */
#define MOST_UNSEEN_HOLDS 20.0
/* A holder with fewer holds than this at a site, none with a sample, is taken to be like the site's
 * other holders, as the threads of a large pool are. */
#define FEWEST_HOLDS_TO_TELL 8
#define LONGEST_CHAIN 8

/* The holds that are taken to be alike. */
struct pool {
    uint32_t site;
    uint32_t holder; /* a timeline */
    uint32_t hold_count;
    double unseen_us; /* the parts of those that have no sample */
    double evidence;  /* the sum of its shares' */
};

struct site {
    uint32_t call; /* the program's location that waits */
    bool is_join;
    uint32_t waiter_count;
    const struct timeline *last_waiter;
    double waited_us;
    double certain_us; /* the holds' lengths, and their spacings */
    double spacings_us;
    double explained_us;
    double passed_on_us; /* in this round */
    struct pool all_holders;
};

/* The part of a site's waiting that one sample of a holder caused. */
struct share {
    uint32_t pool;
    uint32_t sample;
    float amount_us;
    float evidence; /* how many holds it stands for */
};

struct holders {
    struct map site_by_key;
    struct map pool_by_key;
    VECTOR(struct site) sites;
    VECTOR(struct pool) pools;
    VECTOR(struct share) shares;
    uint32_t *site_of_stack;
    id_vector waits; /* the samples at those sites */
};

static void find_sites(struct holders *holders, const struct blame *blame)
{
    const struct profile *profile = blame->profile;

    holders->site_of_stack = allocate(profile->nodes.count, sizeof(uint32_t));
    for (uint32_t id = 1; id < profile->holds.count; id++) {
        const struct hold *hold = &profile->holds.items[id];
        uint32_t *index = &holders->site_of_stack[hold->stack];
        if (!*index)
            *index = map_get_or_put(&holders->site_by_key, wait_site(profile, hold->stack),
                                    (uint32_t)holders->site_by_key.count + 1);
        struct site *site = vector_slot(&holders->sites, *index);
        site->call = profile->nodes.items[own_part_of(profile, hold->stack)].location;
        site->certain_us += hold->length_us;
        site->spacings_us += hold->spacing_us;
    }
    for (uint32_t stack = 1; stack < profile->nodes.count; stack++) {
        enum thread_state state = blame->stacks[stack].state;
        if (state == STATE_LOCK || state == STATE_JOIN || state == STATE_GIL)
            holders->site_of_stack[stack] =
                map_get(&holders->site_by_key, wait_site(profile, stack));
    }
}

static void find_waits(struct holders *holders, const struct blame *blame)
{
    vector_each (timeline, &blame->timelines) {
        for (uint32_t i = 0; i < timeline->count; i++) {
            const struct sample *sample = sample_at(blame, timeline->samples[i]);
            const struct stack_facts *facts = &blame->stacks[sample->stack];
            struct site *site = &holders->sites.items[holders->site_of_stack[sample->stack]];
            if (site == holders->sites.items || !facts->is_asleep ||
                !waits_for_a_thread(facts->state))
                continue;
            site->waited_us += (double)sample->weight;
            site->is_join = facts->state == STATE_JOIN;
            site->waiter_count += site->last_waiter != timeline;
            site->last_waiter = timeline;
            vector_push(&holders->waits, timeline->samples[i]);
        }
    }
}

static double part_of_hold(const struct site *site, const struct hold *hold)
{
    if (site->certain_us >= site->waited_us)
        return site->certain_us ? hold->length_us * site->waited_us / site->certain_us : 0;
    double spacings = (site->waited_us - site->certain_us) / MAX(site->spacings_us, 1);
    return hold->length_us + hold->spacing_us * MIN(spacings, MOST_SPACINGS);
}

static uint32_t first_sample_from(const struct blame *blame, const struct timeline *timeline,
                                  uint64_t time_us)
{
    uint32_t low = 0;

    for (uint32_t high = timeline->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (sample_at(blame, timeline->samples[middle])->time_us < time_us)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* How much of the hold a sample of the holder stands for. A joiner waits for all that a thread
 * does, but only a CPU sample's own instant is certain to lie in a critical section. */
static uint64_t time_in_hold(const struct blame *blame, const struct hold *hold, uint32_t index,
                             bool is_join)
{
    const struct sample *sample = sample_at(blame, index);
    const struct stack_facts *facts = facts_at(blame, index);
    uint64_t end_us = hold->begin_us + hold->length_us;
    uint64_t overlap_us =
        saturating_sub(MIN(sample->time_us, end_us),
                       MAX(saturating_sub(sample->time_us, sample->weight), hold->begin_us));

    if (facts->has_code && is_on_cpu(facts))
        return sample->time_us <= end_us ? sample->weight : 0;
    if (is_join)
        return overlap_us;
    if (!facts->has_code || facts->is_runnable || hold->length_us < BRIEFEST_HOLD_FOR_SLEEPS_US)
        return 0;
    return overlap_us >= MIN(hold->length_us, blame->period_us) ? overlap_us : 0;
}

/* Adds a share for each of the holder's samples, whose amount is its time, and gives their sum. */
static double add_shares(struct holders *holders, const struct blame *blame,
                         const struct hold *hold, uint32_t pool, bool is_join)
{
    const struct timeline *holder =
        &blame->timelines.items[blame->timeline_of_thread[hold->holder]];
    double seen_us = 0;

    for (uint32_t i = first_sample_from(blame, holder, hold->begin_us); i < holder->count; i++) {
        uint32_t index = holder->samples[i];
        const struct sample *sample = sample_at(blame, index);
        if (sample->time_us > hold->begin_us + hold->length_us + sample->weight)
            break;
        double time_us = (double)time_in_hold(blame, hold, index, is_join);
        seen_us += time_us;
        /* To join a thread that waits for work is to wait for no code. */
        if (time_us && !(is_join && state_in(holder, facts_at(blame, index)) == STATE_IDLE))
            vector_push(&holders->shares,
                        {.pool = pool, .sample = index, .amount_us = (float)time_us});
    }
    return seen_us;
}

static void take_hold(struct holders *holders, const struct blame *blame, const struct hold *hold)
{
    uint32_t site = holders->site_of_stack[hold->stack];
    uint32_t index = map_get_or_put(&holders->pool_by_key,
                                    pair_key(site, blame->timeline_of_thread[hold->holder]),
                                    (uint32_t)holders->pool_by_key.count + 1);
    struct pool *pool = vector_slot(&holders->pools, index);
    double part_us = part_of_hold(&holders->sites.items[site], hold);
    size_t first = holders->shares.count;
    double seen_us = add_shares(holders, blame, hold, index, holders->sites.items[site].is_join);
    double like_holds =
        MIN(MAX((double)blame->cpu_period_us / (hold->length_us + 1.0), 1), MOST_UNSEEN_HOLDS);

    pool->site = site;
    pool->holder = blame->timeline_of_thread[hold->holder];
    pool->hold_count++;
    if (!seen_us) {
        pool->unseen_us += part_us;
        return;
    }
    pool->evidence += like_holds;
    for (size_t i = first; i < holders->shares.count; i++) {
        struct share *share = &holders->shares.items[i];
        share->evidence = (float)(like_holds * share->amount_us / seen_us);
        share->amount_us = (float)(part_us * share->amount_us / seen_us);
    }
}

static struct site *site_of_share(const struct holders *holders, const struct share *share)
{
    return &holders->sites.items[holders->pools.items[share->pool].site];
}

/* While the holder is inside, no more than all the site's waiters can wait. One more allows for
 * error. */
static void add_section_shares(struct holders *holders, const struct blame *blame, uint32_t index,
                               const uint32_t *section_of_stack)
{
    struct pool *pool = &holders->pools.items[index];
    const struct site *site = &holders->sites.items[pool->site];
    const struct timeline *holder = &blame->timelines.items[pool->holder];
    size_t first = holders->shares.count;
    double inside_us = 0;

    for (uint32_t i = 0; i < holder->count; i++) {
        const struct sample *sample = sample_at(blame, holder->samples[i]);
        if (section_of_stack[sample->stack] != site->call)
            continue;
        inside_us += (double)sample->weight;
        vector_push(
            &holders->shares,
            {.pool = index, .sample = holder->samples[i], .evidence = (float)sample->weight});
    }
    for (size_t i = first; i < holders->shares.count; i++)
        holders->shares.items[i].evidence /= (float)MAX(inside_us, 1);
    if (first < holders->shares.count) {
        pool->evidence = 1;
        pool->unseen_us = MIN(pool->unseen_us, inside_us * (site->waiter_count + 1));
    }
}

/* On a busy machine a holder is seldom on a CPU while the recorder reads its mutex. */
static void consult_code(struct holders *holders, const struct blame *blame)
{
    AUTO_FREE uint32_t *sections = NULL;

    for (uint32_t index = 1; index < holders->pools.count; index++) {
        const struct pool *pool = &holders->pools.items[index];
        const struct site *site = &holders->sites.items[pool->site];
        if (pool->evidence || !site->call || site->is_join)
            continue;
        sections = sections ? sections : find_critical_sections(blame, STATE_LOCK);
        add_section_shares(holders, blame, index, sections);
    }
}

static void spread_unseen_holds(struct holders *holders)
{
    vector_each (pool, &holders->pools) {
        struct pool *all = &holders->sites.items[pool->site].all_holders;
        all->evidence += pool->evidence;
        if (!pool->evidence && pool->hold_count < FEWEST_HOLDS_TO_TELL)
            all->unseen_us += pool->unseen_us;
    }
    vector_each (share, &holders->shares) {
        const struct pool *own = &holders->pools.items[share->pool];
        struct site *site = site_of_share(holders, share);
        share->amount_us +=
            (float)(share->evidence * (own->unseen_us / own->evidence +
                                       site->all_holders.unseen_us / site->all_holders.evidence));
        site->explained_us += share->amount_us;
    }
}

struct holders *holders_create(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    struct holders *holders = allocate(1, sizeof *holders);

    if (profile->holds.count <= 1)
        return holders;
    find_sites(holders, blame);
    find_waits(holders, blame);
    for (uint32_t id = 1; id < profile->holds.count; id++) {
        const struct hold *hold = &profile->holds.items[id];
        uint32_t site = holders->site_of_stack[hold->stack];
        if (holders->sites.items[site].waited_us)
            take_hold(holders, blame, hold);
    }
    consult_code(holders, blame);
    spread_unseen_holds(holders);
    return holders;
}

void holders_destroy(struct holders *holders)
{
    map_deinit(&holders->site_by_key);
    map_deinit(&holders->pool_by_key);
    vector_deinit(&holders->sites);
    vector_deinit(&holders->pools);
    vector_deinit(&holders->shares);
    vector_deinit(&holders->waits);
    free(holders->site_of_stack);
    free(holders);
}

void holders_charge(const struct holders *holders, struct blame *blame)
{
    vector_each (share, &holders->shares) {
        charge_waiting(blame, share->sample, share->amount_us);
        blame->explained_us += share->amount_us;
    }
}

/* Gives how much there is to pass on. As much as has no known cause stays where it is. */
static double gather_at_sites(struct holders *holders, struct blame *blame)
{
    double sum_us = 0;

    vector_each (site, &holders->sites)
        site->passed_on_us = 0;
    vector_each (wait, &holders->waits) {
        struct site *site =
            &holders->sites.items[holders->site_of_stack[sample_at(blame, *wait)->stack]];
        double amount_us = blame->to_pass_on_us[*wait];
        if (!amount_us)
            continue;
        blame->caused_us[*wait] +=
            (float)(amount_us * MAX(1 - site->explained_us / site->waited_us, 0));
        blame->to_pass_on_us[*wait] = 0;
        site->passed_on_us += amount_us;
        sum_us += amount_us;
    }
    return sum_us;
}

void holders_pass_on(struct holders *holders, struct blame *blame)
{
    for (int link = 0; link < LONGEST_CHAIN && gather_at_sites(holders, blame); link++) {
        vector_each (share, &holders->shares) {
            const struct site *site = site_of_share(holders, share);
            charge_waiting(blame, share->sample,
                           share->amount_us * site->passed_on_us / site->waited_us);
        }
    }
}
