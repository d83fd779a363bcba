SELECT count(*) FROM events;
SELECT count(*), sum(revenue) FROM events WHERE campaign_id <> 0;
SELECT sum(load_ms), avg(screen_width), min(day), max(happened_at) FROM events;
SELECT avg(user_id) FROM events;
SELECT count(DISTINCT user_id) FROM events;
SELECT count(DISTINCT search_phrase) FROM events;
SELECT campaign_id, count(*) AS events FROM events WHERE campaign_id > 0
GROUP BY campaign_id ORDER BY events DESC, campaign_id;
SELECT region_id, count(DISTINCT user_id) AS people FROM events
GROUP BY region_id ORDER BY people DESC, region_id LIMIT 15;
SELECT site_id, count(*) AS events, avg(load_ms), sum(revenue), count(DISTINCT user_id) FROM events
GROUP BY site_id ORDER BY events DESC, site_id LIMIT 15;
SELECT phone_model, browser, count(DISTINCT user_id) AS people FROM events WHERE phone_model <> ''
GROUP BY phone_model, browser ORDER BY people DESC, phone_model, browser LIMIT 15;
SELECT search_phrase, count(*) AS events FROM events WHERE search_phrase <> ''
GROUP BY search_phrase ORDER BY events DESC, search_phrase LIMIT 15;
SELECT search_engine, search_phrase, count(DISTINCT user_id) AS people FROM events
WHERE search_engine > 0 GROUP BY 1, 2 ORDER BY people DESC, 1, 2 LIMIT 15;
SELECT user_id, count(*) AS events FROM events GROUP BY user_id ORDER BY events DESC, user_id LIMIT 15;
SELECT user_id, extract(hour FROM happened_at) AS hour, search_phrase, count(*) AS events FROM events
GROUP BY 1, 2, 3 ORDER BY events DESC, 1, 2, 3 LIMIT 15;
SELECT count(*), min(happened_at) FROM events WHERE user_id = (SELECT max(user_id) FROM events);
SELECT count(*) FROM events WHERE url LIKE '%/forum/%?item=12%';
SELECT search_phrase, min(url), count(*) AS events FROM events
WHERE url LIKE '%kami%' AND search_phrase <> ''
GROUP BY search_phrase ORDER BY events DESC, search_phrase LIMIT 15;
SELECT browser, max(title), count(*) AS events FROM events
WHERE title ILIKE '%muta%' AND url NOT LIKE '%.org/%' GROUP BY browser ORDER BY events DESC, browser LIMIT 15;
SELECT * FROM events WHERE url LIKE '%/video/%' ORDER BY happened_at, event_id LIMIT 15;
SELECT event_id, url, load_ms FROM events ORDER BY load_ms DESC, event_id LIMIT 15;
SELECT search_phrase FROM events WHERE search_phrase <> '' ORDER BY search_phrase LIMIT 15;
SELECT site_id, avg(length(url)) AS letters, count(*) FROM events
GROUP BY site_id HAVING count(*) > 5000 ORDER BY letters DESC, site_id LIMIT 20;
SELECT regexp_replace(referrer, '^https://(www\.)?([^/]*).*$', '\2') AS source, count(*) AS events
FROM events WHERE referrer <> '' GROUP BY source ORDER BY events DESC, source LIMIT 20;
SELECT count(*) FROM events WHERE url ~ '.*/(shop|news)/[a-z]+/[a-z]+\?item=[0-9]*77';
SELECT client_ip, site_id, count(*) AS events, count(*) FILTER (WHERE is_refresh), avg(screen_width)
FROM events GROUP BY client_ip, site_id ORDER BY events DESC, client_ip, site_id LIMIT 15;
SELECT event_id, client_ip, count(*) AS events, max(load_ms) AS slowest FROM events
GROUP BY event_id, client_ip ORDER BY events DESC, slowest DESC, event_id LIMIT 15;
SELECT url, count(*) AS views FROM events GROUP BY url ORDER BY views DESC, url LIMIT 15;
SELECT title, count(*) AS views FROM events
WHERE site_id = 2 AND day BETWEEN '2024-03-04' AND '2024-03-17' AND NOT is_refresh
GROUP BY title ORDER BY views DESC, title LIMIT 15;
SELECT CASE WHEN search_engine = 0 THEN referrer ELSE '' END AS source, url, count(*) AS views
FROM events WHERE site_id = 1 AND day >= '2024-03-20' AND NOT is_download
GROUP BY 1, 2 ORDER BY views DESC, 1, 2 LIMIT 15 OFFSET 500;
SELECT date_trunc('minute', happened_at) AS minute, count(*), avg(load_ms) FROM events
WHERE day BETWEEN '2024-03-10' AND '2024-03-12' GROUP BY minute ORDER BY minute LIMIT 15 OFFSET 600;
SELECT date_trunc('hour', happened_at) AS hour, count(*), sum(revenue) FROM events
GROUP BY hour ORDER BY hour;
