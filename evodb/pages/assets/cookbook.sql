-- Progress
select generation, best_fitness, mean_fitness, diversity
from generations where run_id = 1 order by generation

-- Each new best
select champion_id, min(generation) as generation, min(champion_fitness) as fitness
from generations where run_id = 1 group by champion_id order by 2

-- A generation's members
select i.id, i.generation as born, i.fitness
from population p join individuals i on i.run_id = p.run_id and i.id = p.individual_id
where p.run_id = 1 and p.generation = 10 order by i.id

-- Ancestry
with recursive ancestry (id) as (
    select best_id from runs where id = 1
    union
    select p.parent_id from ancestry a join parents p on p.run_id = 1 and p.child_id = a.id
)
select id from ancestry order by id

-- The main line
with recursive line (id) as (
    select best_id from runs where id = 1
    union all
    select i.parent_id from line l join individuals i on i.run_id = 1 and i.id = l.id
    where i.parent_id is not null
)
select i.id, i.generation, i.fitness
from line l join individuals i on i.run_id = 1 and i.id = l.id order by i.id

-- The operator that made the best
with recursive line (id) as (
    select best_id from runs where id = 1
    union all
    select i.parent_id from line l join individuals i on i.run_id = 1 and i.id = l.id
    where i.parent_id is not null and not exists (
        select 1 from operations o where o.run_id = 1 and o.individual_id = l.id and o.expressed)
)
select individual_id, operator from operations
where run_id = 1 and individual_id = (select min(id) from line) and expressed order by step

-- What each operator did
select o.operator, count(*) as applied,
    count(*) filter (where o.expressed and child.fitness < parent.fitness * (1 - 1e-12)) as improved
from operations o
join individuals child on child.run_id = o.run_id and child.id = o.individual_id
join individuals parent on parent.run_id = o.run_id and parent.id = child.parent_id
where o.run_id = 1 group by o.operator order by o.operator

-- The most children
select parent_id, count(*) as children from parents
where run_id = 1 group by parent_id order by children desc, parent_id limit 5

-- The waking of mutations
select a.mutated_id, a.locus, m.old_value, m.new_value, a.dormant_generations,
    a.expressed_id, a.operator
from activations a
join mutations m on m.run_id = a.run_id and m.individual_id = a.mutated_id and m.locus = a.locus
where a.run_id = 1 order by a.dormant_generations desc, a.mutated_id, a.locus limit 10

-- What wakes mutations
select operator, count(*) as woken, count(case when effective then 1 end) as effective,
    max(dormant_generations) as longest_sleep
from activations where run_id = 1 group by operator order by operator

-- A front
select f.individual_id,
    max(o.value) filter (where o.objective = 0) as first,
    max(o.value) filter (where o.objective = 1) as second
from fronts f join objectives o on o.run_id = f.run_id and o.individual_id = f.individual_id
where f.run_id = 2 and f.generation = 25 group by f.individual_id order by 2, 3, 1

-- Measurements
select generation, avg(value) as mean_spread from measurements
where run_id = 2 and name = 'spread' group by generation order by generation

-- Failures
select individual_id, status, message from evaluations
where run_id = 2 and status in ('error', 'timeout', 'crashed') order by individual_id

-- An individual's life
select generation, kind from events
where run_id = 1 and individual_id = 100 order by generation, phase, position
