--odps sql
--********************************************************************--
--订单 / orders: the flow order_sync fills this table, or tunnel upload, or a test
--********************************************************************--
CREATE TABLE IF NOT EXISTS ods_order
(
    order_id  BIGINT COMMENT '订单ID'
    ,city_id  BIGINT COMMENT '城市ID'
    ,amount   BIGINT COMMENT '金额（元）'
    ,status   STRING COMMENT 'paid or refunded'
)
PARTITIONED BY (ds STRING)
STORED AS ALIORC
LIFECYCLE 30
;
