LOAD 'laser';
SELECT name, boot_val, enumvals FROM pg_settings
WHERE name IN ('laser.mode', 'laser.jit', 'laser.simd', 'laser.min_cost', 'laser.batch_rows')
ORDER BY name;

SET laser.memory_limit = '256MB';
SHOW laser.memory_limit;

-- Values out of range and misspelled names are refused.
SET laser.mode = sometimes;
SET laser.threads = 0;
SET laser.batch_rows = 2049;
SET laser.thread = 2;
